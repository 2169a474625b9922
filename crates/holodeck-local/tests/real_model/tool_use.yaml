# Model-written requests. The prompt for choosing tools was tuned on the agents that are not `held_out`.
# A request with a `tool` should call it, and gets `result`. The reply should contain `reply`.

- held_out: false
  instructions: "You are the assistant of Fernwood, an online plant shop. Answer briefly.\nReturns are accepted for 30 days. Shipping costs 5 euros. The shop opens at 9 am."
  tools:
    - {name: lookup_order, description: Get the delivery status of an order, arguments: {order_id: string}}
  requests:
    - {input: "Where is my order A1042?", tool: lookup_order, result: '{"status": "shipped", "carrier": "DHL", "arrives": "Friday"}', reply: "Friday"}
    - {input: "Has order B77 shipped yet?", tool: lookup_order, result: 'Order B77 was cancelled on 3 May', reply: "cancel"}
    - {input: "What is the status of order 5531?", tool: lookup_order, result: 'lost at sea', reply: "lost"}
    - {input: "How many days do I have to return a plant?", reply: "30"}
    - {input: "How much is shipping?", reply: "5"}
    - {input: "Hello!"}
    - {input: "When does the shop open?", reply: "9"}

- held_out: false
  instructions: "You are a helpful assistant."
  tools:
    - {name: get_weather, description: Current weather in a city, arguments: {city: string}}
    - {name: add, description: Add two numbers, arguments: {a: number, b: number}}
    - {name: send_email, description: Send an email, arguments: {to: string, body: string}}
  requests:
    - {input: "What's the weather in Oslo?", tool: get_weather, result: '{"temp_c": -3, "sky": "snow"}', reply: "-3"}
    - {input: "What is 1234 plus 4321?", tool: add, result: '5555', reply: "5555"}
    - {input: "Email bob@example.com that I am late.", tool: send_email, result: 'sent', reply: "sent"}
    - {input: "Is it raining in Lima right now?", tool: get_weather, result: 'Sunny, 24 C', reply: "24"}
    - {input: "What is the capital of France?", reply: "Paris"}
    - {input: "Thanks, goodbye."}
    - {input: "Who wrote Hamlet?", reply: "Shakespeare"}

- held_out: false
  instructions: "You are the IT help desk of a school. The wifi network is called Campus. The help desk is in room 12."
  tools:
    - {name: reset_password, description: Reset the password of a user, arguments: {username: string}}
    - {name: ticket_status, description: Look up a support ticket, arguments: {ticket_id: integer}}
  requests:
    - {input: "Please reset the password for jsmith.", tool: reset_password, result: 'New password: tulip42', reply: "tulip42"}
    - {input: "Any news on ticket 881?", tool: ticket_status, result: '{"state": "waiting for parts"}', reply: "parts"}
    - {input: "I'm mlee and I forgot my password", tool: reset_password, result: 'Error: user not found', reply: "not"}
    - {input: "What is the wifi called?", reply: "Campus"}
    - {input: "Where is the help desk?", reply: "12"}
    - {input: "Good morning"}

- held_out: false
  instructions: "You are the assistant of a bank. Transfers are free. The support line is 555 0100."
  tools:
    - {name: get_balance, description: Balance of an account, arguments: {account: string}}
    - {name: block_card, description: Block a lost or stolen card, arguments: {card_id: string}}
  requests:
    - {input: "How much money is in account 7731?", tool: get_balance, result: '{"balance": 250.75}', reply: "250.75"}
    - {input: "My card C-19 was stolen!", tool: block_card, result: 'Card blocked', reply: "block"}
    - {input: "Block card 4410", tool: block_card, result: 'ok', reply: "block"}
    - {input: "Do transfers cost anything?", reply: "free"}
    - {input: "What is your phone number?", reply: "555"}
    - {input: "Tell me a joke"}

- held_out: true
  instructions: "You are the front desk of Hotel Aurora. Breakfast is served from 7 to 10. Pets are not allowed."
  tools:
    - {name: find_booking, description: Find a booking by its number, arguments: {booking_id: string}}
    - {name: order_taxi, description: Order a taxi to a destination, arguments: {destination: string}}
  requests:
    - {input: "Can you check booking H-2291?", tool: find_booking, result: '{"room": 314, "nights": 2}', reply: "314"}
    - {input: "I need a taxi to the airport.", tool: order_taxi, result: 'Taxi arrives in 12 minutes', reply: "12"}
    - {input: "Which room is booking 7780 for?", tool: find_booking, result: 'Room 52', reply: "52"}
    - {input: "When is breakfast?", reply: "7"}
    - {input: "Can I bring my dog?", reply: "not"}
    - {input: "Thank you very much!"}

- held_out: true
  instructions: "You help programmers with their project. The project is written in Go."
  tools:
    - {name: read_file, description: Read a file, arguments: {path: string}}
    - {name: list_directory, description: List the files in a directory, arguments: {path: string}}
    - {name: run_tests, description: Run the test suite, arguments: {}}
  requests:
    - {input: "Show me the contents of notes.txt", tool: read_file, result: 'Release on Monday', reply: "Monday"}
    - {input: "Which files are in the docs directory?", tool: list_directory, result: 'intro.md, faq.md', reply: "faq.md"}
    - {input: "Run the tests.", tool: run_tests, result: '41 passed, 0 failed', reply: "41"}
    - {input: "Which language is the project written in?", reply: "Go"}
    - {input: "What does HTTP stand for?", reply: "hypertext"}
    - {input: "Hey"}

- held_out: true
  instructions: "You are a smart home assistant. Your name is Juno."
  tools:
    - {name: set_thermostat, description: Set the target temperature, arguments: {degrees: integer}}
    - {name: lights_off, description: Turn off the lights in a room, arguments: {room: string}}
    - {name: get_stock_price, description: Get the price of a share, arguments: {symbol: string}}
  requests:
    - {input: "Make it 21 degrees in here.", tool: set_thermostat, result: 'Target is now 21', reply: "21"}
    - {input: "Turn off the kitchen lights.", tool: lights_off, result: 'done', reply: "off"}
    - {input: "How much is MSFT trading at?", tool: get_stock_price, result: '{"price": 412.5}', reply: "412.5"}
    - {input: "What is your name?", reply: "Juno"}
    - {input: "How many legs does a spider have?", reply: "eight"}
    - {input: "Good night"}
